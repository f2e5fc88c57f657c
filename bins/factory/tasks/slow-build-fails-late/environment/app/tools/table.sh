# Turns a table (lines of "unit factor", and # comments) into C initialisers.
kind=$(basename "$1" .txt)
while read -r unit factor; do
    case $unit in '' | '#'*) continue ;; esac
    echo "{\"$unit\", \"$kind\", $factor},"
done < "$1"
