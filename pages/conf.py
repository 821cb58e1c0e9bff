"""Sphinx's settings for the site and the slides. Neither may ask the network for anything."""

from docutils import nodes
from math_core import LatexToMathML

project = html_title = "The BellKor 2008 solution"
extensions = ["myst_parser", "sphinx_revealjs"]
myst_enable_extensions = ["colon_fence", "dollarmath"]
myst_dmath_double_inline = True
myst_dmath_allow_labels = False
suppress_warnings = ["myst.header", "misc.highlighting_failure"]

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["pages.css"]
html_math_renderer = "mathml"
html_copy_source = html_use_index = html_show_copyright = html_permalinks = False
html_show_search_summary = False  # a page on disk may not read another
pygments_style = "default"

revealjs_html_theme = "revealjs-simple"
revealjs_style_theme = "white"
revealjs_static_path = ["static"]
revealjs_css_files = ["slides.css"]
revealjs_script_plugins = [{"name": "RevealNotes", "src": "revealjs/plugin/notes/notes.js"}]
revealjs_script_conf = {
    "width": 1280,
    "height": 720,
    "margin": 0,
    "center": False,
    "controls": False,
    "display": "flex",
    "hash": True,
    "navigationMode": "linear",
    "slideNumber": "c/t",
    "transition": "none",
}

TEX = LatexToMathML(continue_on_error=True, allow_unreliable_rendering=True, fancy_error=False)


def write_formula(writer, node):
    """Browsers draw MathML themselves, so formulas need no script."""
    block = isinstance(node, nodes.math_block)
    mathml = TEX.convert_with_local_state(node.astext(), displaystyle=block)
    writer.body.append(f'<span class="formula">{mathml}</span>' if block else mathml)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
