# Points Dagster's own commands, such as `dagster dev`, at the pipelines.
load_from:
  - python_module:
      module_name: wf_defs.definitions
      location_name: wf
