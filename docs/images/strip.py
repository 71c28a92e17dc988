"""Render a contact sheet from the samples of a workspace's first prompts.

python docs/images/strip.py WORKSPACE OUT.png
"""

import sys
from pathlib import Path

from scenewright.report.sections import read_samples
from scenewright.storage.image_sets import read_source_layouts
from scenewright.storage.visualization import render_contact_sheet

ROW_COUNT = 2

source_directory = Path(sys.argv[1], "data/drawn/prompts")
samples = read_samples(source_directory, read_source_layouts(source_directory), range(ROW_COUNT))
render_contact_sheet(samples, panel_size=160).save(sys.argv[2])
