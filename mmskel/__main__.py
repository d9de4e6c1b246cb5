"""``python -m mmskel``"""

import sys

from mmskel.cli import main

if __name__ == "__main__":
    sys.exit(main())
