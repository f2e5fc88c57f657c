# rules POLICY: prints "SET COUNT" for each rule.
rules() {
    while read -r set count; do
        case $set in
            '' | '#'*) ;;
            *) echo "$set $count" ;;
        esac
    done < "$1"
}
