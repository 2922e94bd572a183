# The manual as a site, which `make docs` builds with Zensical.
site_name: bnfit
site_description: Learn a Bayesian network's parameters from records with missing values.
site_dir: build/site

# `make docs` copies the pages here in the repository's layout, so their links work in both places.
# The root itself will not do: Zensical would spend minutes walking .venv.
docs_dir: build/pages

nav:
  - Home: README.md
  - Getting started:
      - docs/tutorial.md
      - docs/howto.md
      - docs/switching.md
  - Learning:
      - docs/inputs.md
      - docs/fitting.md
      - docs/priors.md
      - docs/continuous.md
      - docs/compact.md
      - docs/sequences.md
      - docs/updates.md
      - docs/large.md
  - Results:
      - docs/models.md
      - docs/uncertainty.md
      - docs/reports.md
  - Files and tools:
      - docs/records.md
      - docs/files.md
      - docs/formats.md
      - docs/sklearn.md
      - docs/cli.md
  - Look up:
      - docs/reference.md
      - docs/performance.md
      - docs/architecture.md
      - CHANGELOG.md

theme:
  font: false # no web fonts, so the site loads nothing from the network
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

use_directory_urls: false # links work when the pages are opened from disk

markdown_extensions:
  - admonition
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
