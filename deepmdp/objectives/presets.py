"""The named agents: each is a method's representation objective, with weights that suit the Atari latent."""

from typing import Any

_REWARD = {"reward_weight": 1.0}
_PHASED = {"phased": True, **_REWARD}
_SQUARED = {"transition_weight": 1.0, "transition_loss": "squared-l2"}
_COSINE = {"transition_weight": 1.0, "transition_loss": "cosine"}
_FORWARD_KL = {"transition_weight": 0.02, "transition_loss": "forward-kl", "min_std": 0.1}
_REVERSE_KL = {**_FORWARD_KL, "transition_weight": 0.005, "transition_loss": "reverse-kl"}

AGENTS: dict[str, dict[str, Any]] = {
    "c51": {},
    # Unstandardised, this loss drives the latent's scale up or down. With an online target too, it kills every unit.
    "deepmdp": {**_REWARD, "transition_weight": 0.03, "standardise": True, "target": "target-network"},
    "reward": _REWARD,
    "zp": {**_SQUARED, "target": "ema"},
    "zp-fkl": {**_FORWARD_KL, "target": "ema"},
    "zp-rkl": {**_REVERSE_KL, "target": "ema"},
    "op": {"observation_weight": 10.0},
    "reconstruction": {"reconstruction_weight": 10.0},
    "spr": {**_COSINE, "target": "ema", "ema_rate": 0.01, "horizon": 5, "projection": 128},
    "dbc": {**_REWARD, "reward_input": "predicted", **_FORWARD_KL, "target": "detached", "dbc_weight": 0.5},
    "mico": {"mico_weight": 0.01, "target": "target-network"},
    "crar": {**_REWARD, **_SQUARED, "target": "online", "crar_weight": 1.0},
    "curl": {"contrastive_weight": 0.1, "target": "ema", "ema_rate": 0.05, "projection": 128},
    "lsfm": {**_REWARD, "successor_weight": 0.01, "target": "detached"},
    "tomar": {**_REWARD, "reward_input": "predicted", **_SQUARED, "target": "detached"},
    "efficientzero": {**_REWARD, **_COSINE, "target": "detached", "horizon": 5, "projection": 128},
    "td-mpc": {**_REWARD, **_SQUARED, "target": "ema", "horizon": 5, "horizon_decay": 0.5},
    "alm": {**_REVERSE_KL, "target": "ema", "horizon": 3},
    "tcrl": {**_PHASED, **_COSINE, "target": "ema", "horizon": 5, "horizon_decay": 0.9},
    # With nothing but a detached target to hold it, the latent's scale runs away at weight 1.
    "pbl": {**_SQUARED, "transition_weight": 0.1, "target": "detached"},
    "ais": {**_PHASED, **_SQUARED, "target": "detached"},
    "causal-states": {**_PHASED, "observation_weight": 10.0},
    "planet": {**_PHASED, **_FORWARD_KL, "target": "online", "reconstruction_weight": 10.0},
}
