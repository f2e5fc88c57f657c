# newest_first FOLDER SET: prints the names of the set's archives.
newest_first() {
    for path in "$1/$2"-*.tar; do
        [ -f "$path" ] && basename "$path"
    done | sort -r
}

# is_held FOLDER NAME
is_held() {
    [ -e "$1/$2.hold" ]
}
