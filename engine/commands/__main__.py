import sys

from engine.commands import main

sys.exit(main())
