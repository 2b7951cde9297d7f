"""Where state and config live, unless the command line says otherwise."""

from pathlib import Path

import platformdirs


def default_state() -> Path:
    return platformdirs.user_state_path("stagedoor")


def default_config() -> Path:
    return platformdirs.user_config_path("stagedoor") / "config.toml"
