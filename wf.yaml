# This checkout is itself a project. Its pipelines are the examples, and none needs a key.
pipelines: [examples]
providers:
  local: {type: local, model: ibm-granite/granite-4.0-350m}
