from fewdims.cli import main

raise SystemExit(main())
