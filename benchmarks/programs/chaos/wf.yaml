pipelines: [chaos.yaml]
providers:
  main:
    type: openai
    base_url: ${OPENAI_BASE_URL}
    model: test
    headers: {X-Leg: "${LEG}"}
stores:
  labelled:
    key: id
    fields: {id: string, text: string, team: string, urgent: boolean}
hooks: [watch:note]
