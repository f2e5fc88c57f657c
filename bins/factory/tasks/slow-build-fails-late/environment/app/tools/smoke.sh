expect() {
    got=$(out/convert "$1" "$2" "$3")
    [ "$got" = "$4" ] || { echo "smoke: $1 $2 in $3 gave '$got', not $4" >&2; exit 1; }
}
expect 2 h min 120
expect 1 mi km 1.60934
expect 1 lb g 453.592
