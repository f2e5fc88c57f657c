set -e
trap 'echo "in: $BASH_COMMAND" >&2' ERR
context=$PWD/environment

enter() {
  mkdir -p "$1"
  cd "$1"
}

# Works like Docker's COPY: a pattern may match several files, and a folder's contents are copied.
copy() {
  local IFS= source
  for source in "$context"/$1; do
    [[ -z $3 ]] || find "$source" -type f -exec chmod "$3" {} +
    if [[ -d $source ]]; then
      mkdir -p "$2" && cp -R "$source/." "$2"
    else
      mkdir -p "${2%/*}" && cp "$source" "$2"
    fi
  done
}

