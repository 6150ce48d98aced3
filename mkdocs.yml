site_name: trueport
site_dir: build/site
use_directory_urls: false  # so that links also work in a folder opened from disk
exclude_docs: |
  generate.py
  __pycache__/

# The site asks no other host for anything. This theme brings its own fonts and scripts, but for its
# highlighter, so Pygments colours the code as the site is built.
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
markdown_extensions:
  - codehilite: {guess_lang: false, noclasses: true}
  - toc: {permalink: true}
plugins:
  - search: {min_search_length: 2}

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - install.md
  - glossary.md
  - Tutorials:
      - tutorials/kernel.md
      - tutorials/judge.md
      - tutorials/onnx.md
  - How-to guides:
      - how-to/explore.md
      - how-to/triton.md
      - how-to/pytest.md
      - how-to/judge.md
      - how-to/check.md
      - how-to/atk.md
      - how-to/sweep.md
      - how-to/watch.md
      - how-to/bisect.md
      - how-to/layer.md
      - how-to/half.md
      - how-to/int8-quantize.md
      - how-to/int8-calibrate.md
      - how-to/int8-compare.md
      - how-to/int8-audit.md
      - how-to/ci.md
      - how-to/cluster.md
      - how-to/add-a-backend.md
  - Explanations:
      - explanation/tolerance.md
      - explanation/layer.md
      - explanation/half.md
      - explanation/int8.md
      - explanation/comparison.md
      - explanation/unproven.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/reports.md
      - reference/limits.md
      - reference/kernel-findings.md
      - reference/layer-findings.md
      - reference/onnx-findings.md
      - reference/probes.md
      - reference/search.md
      - reference/sweep.md
      - reference/accuracy.md
      - reference/backends.md
      - reference/layer.md
      - reference/judge-rules.md
      - reference/judge-formats.md
      - reference/cases.md
      - reference/designs.md
      - reference/atk-plugins.md
      - reference/onnx-data.md
      - reference/fidelity.md
      - reference/int8-tuning.md
      - reference/int8-qdq.md
      - reference/int8-audit-rules.md
      - reference/int8-formats.md
  - Measured figures:
      - figures/kernels.md
      - figures/faults-found.md
      - figures/layer.md
      - figures/half.md
      - figures/int8.md
      - figures/scale.md
  - Contributing:
      - architecture.md
