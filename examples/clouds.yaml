# The same Claude from three sellers, so that their quotas add up, and another vendor's model for when all are down.
pools:
  company: {limits: {usd_per_day: 500}}

targets: # prices come from the catalog, and each seller's way of counting from its provider
  claude:
    provider: anthropic # ANTHROPIC_API_KEY
    model: claude-sonnet-4-6
    parent: company
    limits: {rpm: 4000, itpm: 2M, otpm: 400k}
  claude-aws:
    provider: bedrock # AWS's usual credentials
    location: us-east-1
    model: us.anthropic.claude-sonnet-4-6
    parent: company
    limits: {tpm: 3M}
  claude-gcp:
    provider: vertex # Google's usual credentials
    project: acme
    location: global
    model: claude-sonnet-4-6
    parent: company
    limits: {rpm: 1500, itpm: 1.5M, otpm: 150k}
  gpt:
    provider: openai # OPENAI_API_KEY
    model: gpt-5.6-terra
    parent: company
    limits: {tpm: 2M}

routes:
  sonnet:
    match: ["claude-sonnet-*"]
    tiers:
      - [claude, claude-aws, claude-gcp]
      - [gpt]
