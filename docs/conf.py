"""Sphinx's settings. The build runs every tutorial, and needs no network."""

import eegcomplete

project = "eegcomplete"
author = "The eegcomplete developers"
copyright = author
release = eegcomplete.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "py:obj"

myst_enable_extensions = ["amsmath", "dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"  # the docstrings give the types
autodoc_member_order = "bysource"
autodoc_default_options = {  # what only the solvers, repair and scikit-learn call
    "exclude-members": "at, empty, energy, from_full, grown, halves, inner, lowered, match, of, "
    "part_shapes, precondition, residual, restrained, with_spare, "
    "get_metadata_routing, set_output"
}
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../tutorials",
    "gallery_dirs": "tutorials",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "run_stale_examples": True,  # a tutorial can break without changing
    "capture_repr": (),
    "download_all_examples": False,
    "remove_config_comments": True,
    "show_signature": False,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = f"eegcomplete {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
