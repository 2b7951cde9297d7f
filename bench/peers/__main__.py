"""`python -m bench.peers`: install the peers, and run the same turn against each of them and Stagedoor."""

import sys

from bench.main import main
from bench.peers.install import install

if __name__ == "__main__":
    install()
    sys.exit(main(["--only", "turn", *sys.argv[1:]]))
