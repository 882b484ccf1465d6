"""Takes docs/images/report.png: parts of the example model's report, set in two columns.

npu-compile examples/models/shapes.tflite --run && python scripts/report_image.py build/shapes
pngquant --force --ext .png 64 docs/images/report.png
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

IMAGE = Path(__file__).resolve().parents[1] / "docs/images/report.png"
TWO_COLUMNS = """
body { max-width: none; width: 830px; margin: 0; }
nav, footer, .controls, .fit, section > .note, .tiles :nth-child(n + 6), .pe:not(#vector),
#pes > h2, #vector > .note, #bottleneck > p ~ p ~ p,
section:not(#bottleneck, #timeline, #npu, #pes) { display: none; }
h1, h2 { margin-top: 1rem; }
#vector { position: fixed; inset: 16px 16px 16px 830px; grid-template-columns: 13.5rem 1fr; }
#vector .side { top: 0; }
.code { max-height: none; }
#vector .chart { width: 100%; height: calc(100vh - 6rem); }
"""

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1500, "height": 1100})
    page.goto(Path(sys.argv[1], "report.html").resolve().as_uri())
    page.add_style_tag(content=TWO_COLUMNS)
    page.screenshot(path=IMAGE)
