#!/bin/sh
# Installs the real agents that `pytest -m agents` drives, into build/agents. Safe to run again.
set -eu

AGENTS="@qwen-code/qwen-code@0.24.4 opencode-ai@1.19.5 @agentclientprotocol/claude-agent-acp@0.101.0"
AGENTS="$AGENTS @agentclientprotocol/codex-acp@2.13.0"
SCHEMA="@agentclientprotocol/sdk@2.12.1"
NODE_MAJOR=22

target="$(cd "$(dirname "$0")/../.." && pwd)/build/agents"
PATH="$target/node/bin:$PATH"
mkdir -p "$target"

node_is_new_enough() {
    node -e "process.exit(+(parseInt(process.versions.node) < $NODE_MAJOR))" 2>/dev/null
}

npm_install() {
    prefix="$1"
    shift
    npm install --prefix "$prefix" --save-exact --no-package-lock --no-audit --no-fund --loglevel=error "$@"
}

if ! node_is_new_enough && command -v micromamba >/dev/null; then
    rm -rf "$target/node"
    micromamba create --yes --quiet --prefix "$target/node" --override-channels -c conda-forge \
        "nodejs=$NODE_MAJOR" || echo "micromamba could not install Node; trying npm" >&2
    hash -r
fi
if ! node_is_new_enough && command -v npm >/dev/null; then
    rm -rf "$target/node"
    npm_install "$target/node" "node@$NODE_MAJOR"
    ln -s node_modules/node/bin "$target/node/bin"
    hash -r
fi
if ! node_is_new_enough; then
    echo "The agents need Node $NODE_MAJOR. Install it, or npm, or micromamba." >&2
    exit 1
fi

if [ "$(cat "$target/installed" 2>/dev/null)" != "$AGENTS $SCHEMA" ]; then
    rm -rf "$target/installed" "$target/node_modules" "$target/package.json"
    # shellcheck disable=SC2086
    npm_install "$target" $AGENTS $SCHEMA
    echo "$AGENTS $SCHEMA" >"$target/installed"
fi
echo "In $target, with Node $(node --version): $AGENTS"
