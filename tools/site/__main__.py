import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from tools.site.sources import write_sources

with tempfile.TemporaryDirectory() as scratch:
    sources = Path(scratch, "sources")
    write_sources(sources)
    options = ["--fail-on-warning", "--nitpicky", "--quiet", "--conf-dir", Path(__file__).parent]
    failed = build_main([str(word) for word in (*options, "--doctree-dir", scratch, sources, sys.argv[1])])
if failed:
    sys.exit(failed)
print(f"Open {Path(sys.argv[1], 'index.html')}")
