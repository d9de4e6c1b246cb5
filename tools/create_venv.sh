#!/bin/sh
# Create .venv with the Python version in .python-version. A .venv of another version is replaced.
# Set PYTHON to name an interpreter that is not on PATH.
set -eu
cd "$(dirname "$0")/.."
version=$(cat .python-version)

has_required_version() {
    "$1" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$version')" 2>/dev/null
}

if has_required_version .venv/bin/python && [ -x .venv/bin/pip ]; then
    exit 0
fi
for python in "${PYTHON:-}" "python$version" python3 python \
    "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$version"*/bin/python "$(uv python find "$version" 2>/dev/null)"; do
    if has_required_version "$python"; then
        echo "Creating .venv with $python. The packages take about 7 GB on Linux."
        # Without --clear, venv keeps the interpreter of an existing environment.
        exec "$python" -m venv --clear .venv
    fi
done
echo "Python $version was not found: install it from python.org or with \`uv python install $version\`," \
    "or name it with \`make PYTHON=/path/to/python$version\`." >&2
exit 1
