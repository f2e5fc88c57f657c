# Reads "+ ID" and "- ID" until its input closes, then ends the sessions that are left.
trap '' HUP INT TERM
ids=' '
while read -r sign id; do
  case "$sign$ids" in
    +*) ids="$ids$id " ;;
    -*" $id "*) ids="${ids%% "$id" *} ${ids#* "$id" }" ;;
  esac
done
[ "$ids" = ' ' ] && exit

signal() {
  name=$1
  for id in $ids; do kill "-$name" "-$id"; done
  for file in /proc/[0-9]*/stat; do
    read -r stat <"$file" || continue
    # After the program's name come its state, parent, group and session.
    set -- ${stat##*) }
    case "$ids" in *" $4 "*) kill "-$name" "${stat%% *}" ;; esac
  done
}
signal TERM
sleep 1
signal KILL
