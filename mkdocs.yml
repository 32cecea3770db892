site_name: Feedline
site_description: A data-pipeline engine for training jobs
site_dir: build/site
use_directory_urls: false # The site then opens from disk too.
watch: [README.md, examples, python_bindings/feedline]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

hooks: [scripts/site_pages.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 4 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python_bindings]
          options:
            allow_inspection: false # The site needs no build of the native module.
            filters: ["!^_", "^__(iter|len|getitem|call)__$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - installing.md
      - tutorial.md
      - concepts.md
      - Migrating: migrating.md
      - torchdata.md
  - Guides:
      - files.md
      - remote.md
      - tables.md
      - iterables.md
      - hugging-face.md
      - audio.md
      - vision.md
      - classification.md
      - self-supervised.md
      - detection.md
      - video.md
      - captions.md
      - language-models.md
      - changing-course.md
      - fine-tuning.md
      - few-shot.md
      - continual-learning.md
      - workers.md
      - gpu.md
      - distributed.md
      - checkpoints.md
      - loss-spikes.md
      - trainers.md
      - tuning.md
      - memory.md
      - extending.md
      - cpp.md
  - Help:
      - troubleshooting.md
      - glossary.md
  - Reference:
      - reference/api.md
      - operators.md
      - The command: cli.md
      - sources.md
      - reference/audio.md
      - reference/images.md
      - reference/video.md
      - reference/states.md
      - reference/origins.md
      - reference/loader.md
      - reference/workers.md
      - reference/ranks.md
      - reference/gpu.md
      - reference/torch.md
      - benchmarks.md
  - Development:
      - architecture.md
      - contributing.md
