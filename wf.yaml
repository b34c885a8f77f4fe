# This checkout is itself a project. Its pipelines are the examples, and only `contracts`, `engineering` and `invoices` need an account.
pipelines: [examples]
providers:
  local: {type: local, model: ibm-granite/granite-4.0-350m}
  claude: {type: claude}
  codex: {type: codex}
  gpt: {type: openai, model: gpt-6-luna}
agents:
  clerk: {provider: gpt, system: You copy figures from documents exactly. Never guess one.}
  builder: {provider: claude, system: Make the smallest change that does the whole task.}
  reviewer: {provider: codex, system: You review the work of others. Change no file. Reject only for a real fault.}
stores:
  articles:
    description: The knowledge base of the kb_* examples
    key: id
    fields: {id: string, title: string, text: string}
    embedding: {model: sentence-transformers/all-MiniLM-L6-v2}
