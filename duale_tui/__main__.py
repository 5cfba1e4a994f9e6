from duale_tui.cli import main

raise SystemExit(main())
