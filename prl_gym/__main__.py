"""`python -m prl_gym` is the `prl-gym` command."""

from prl_gym.cli import main

main()
