#!/usr/bin/env bash
# The client that @modelcontextprotocol/conformance runs: the troupe binary in $1, with a scripted model
# that calls every tool of the server at $2. It needs curl and jq. docs/mcp.md has the command.
set -euo pipefail
troupe=$(realpath "$1") url=$2 context=${MCP_CONFORMANCE_CONTEXT:-'{}'}
home=$(mktemp -d)
trap 'rm -r "$home"' EXIT
cd "$home"
run() { env -i PATH="$PATH" HOME="$home" BROWSER="$home/browser" "$troupe" "$@"; }

# The suite's login page agrees at once, so following its redirect is all that a person would do.
printf '#!/bin/sh\nexec curl -sL "$1"\n' >browser
chmod +x browser

# Troupe hosts no document about itself, but takes the URL of one as a client's id.
if [[ $MCP_CONFORMANCE_SCENARIO == auth/basic-cimd ]]; then
  context='{"client_id": "https://conformance-test.local/client-metadata.json"}'
fi
mkdir .troupe
jq --arg url "$url" '{mcpServers: {s: {url: $url, oauth: {clientId: .client_id, clientSecret: .client_secret}}}}' \
  <<<"$context" >.troupe/mcp.json

cat >model.toml <<'END'
[[turn]]
script = '''
const found = await tools.ToolSearch({ query: "s" })
for (const [, plain, quoted] of found.matchAll(/^tools\.s(?:\.(\w+)|\["(.+?)"\])/gm))
  text(await tools.s[plain ?? quoted]({ a: 2, b: 3 }))
'''
[[turn]]
text = "done"
END

# Logs in when Troupe says to, at most twice.
for logins in 0 1 2; do
  run exec -m scripted/model.toml --tool-mode script --auto high -o stream-json go </dev/null | tee events
  grep -q 'troupe mcp login' events && ((logins < 2)) || break
  run mcp login s
done
