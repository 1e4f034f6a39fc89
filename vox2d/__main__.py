from vox2d.cli import main

raise SystemExit(main())
