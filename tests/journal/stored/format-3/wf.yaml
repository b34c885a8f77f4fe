providers:
  # The address is part of an answer's key. Nothing listens there, so a run succeeds on stored answers alone.
  main: {type: openai, base_url: "http://127.0.0.1:47811/v1", api_key: none, model: test, price: {input: 1, output: 2}}
stores:
  teams: {key: id}
