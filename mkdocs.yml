site_name: fastrl
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens from the disk
hooks: [docs/hooks.py]  # adds README.md, the examples and the navigation
exclude_docs: "*.py*"
extra_css: [style.css]
validation:
  anchors: warn
  unrecognized_links: warn

theme:
  name: readthedocs
  navigation_depth: 3

markdown_extensions:
  - pymdownx.highlight: { use_pygments: false }
  - pymdownx.superfences
  - toc: { toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/docstrings.py]
            filters: ["!^_", "!^close_extras$", "!^(algorithm|presets|.*_at)$"]  # those serve Gymnasium and the trainers
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_labels: false
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, returns_multiple_items: false, returns_named_value: false }
