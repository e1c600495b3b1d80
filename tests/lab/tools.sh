#!/usr/bin/env bash
# Prints a folder with the clients that the tests run beside upheaval.
#
#   tools.sh [NAME...]    kubectl, kustomize, promtool, and any of oc, helm, helm@3.14, helm@3.19, helm@4.0,
#                         etcd@debian and prometheus. Each comes from PATH, or else is installed under
#                         ${XDG_CACHE_HOME:-~/.cache}/upheaval.
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(realpath "$0")")
# shellcheck source-path=SCRIPTDIR
{
    . "$here/lib/common.sh"
    . "$here/lib/tools.sh"
}

case ${1:-} in
-h | --help) usage ;;
*) tool_folder kubectl kustomize promtool "$@" ;;
esac
