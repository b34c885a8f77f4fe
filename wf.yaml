# This checkout is itself a project. Its pipelines are the examples, and none needs a key.
pipelines: [examples]
providers:
  local: {type: local, model: ibm-granite/granite-4.0-350m}
stores:
  articles:
    description: The knowledge base of the kb_* examples
    key: id
    fields: {id: string, title: string, text: string}
    embedding: {model: sentence-transformers/all-MiniLM-L6-v2}
