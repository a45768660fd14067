import sys

from deepmdp.cli import main

sys.exit(main())
