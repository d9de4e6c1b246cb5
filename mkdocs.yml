site_name: mmskel_ext
site_dir: build/docs
use_directory_urls: false  # so that the pages open from disk
theme: {name: readthedocs, highlightjs: false}
extra_css: [site.css]
hooks: [tools/docs_hooks.py]
exclude_docs: "*.py"
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # the source is read, never imported
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
