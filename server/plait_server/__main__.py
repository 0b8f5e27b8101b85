from plait_server.cli import main

raise SystemExit(main())
