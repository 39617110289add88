failing: "{python} mock_server.py --port {port} --causes b+d --gather 0.05 --stop-token 7 --a --b --c --d"
working: "{python} mock_server.py --port {port} --causes b+d --gather 0.05 --stop-token 7"
concurrency: [1, 8]
workload: {prompts: 8, max_tokens: 16}
rule_out: 0.1
