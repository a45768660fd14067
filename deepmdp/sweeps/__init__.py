"""Many runs from one file: planning, launching and watching them."""
