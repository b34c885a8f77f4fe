# Used when DAGSTER_HOME is not set: keeps Dagster's records with the rest of the project's state.
telemetry:
  enabled: false
storage:
  sqlite:
    base_dir: .wf/dagster
compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir: .wf/dagster/storage
local_artifact_storage:
  module: dagster.core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir: .wf/dagster
