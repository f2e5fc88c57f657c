#!/bin/bash
set -eu
cat > lib/archives.sh <<'END'
newest_first() {
    local path name stamp='^([0-9]{8})-([0-9]+)\.tar$'
    for path in "$1/$2"-*.tar; do
        name=${path##*/}
        if [ -f "$path" ] && [[ ${name#"$2"-} =~ $stamp ]]; then
            echo "${BASH_REMATCH[1]} ${BASH_REMATCH[2]} $name"
        fi
    done | sort -k1,1nr -k2,2nr | cut -d ' ' -f 3
}

is_held() { [ -e "$1/$2.hold" ]; }
END
policy=$(sed 's/read -r set count;/read -r set count || [ -n "$set" ];/' lib/policy.sh)
printf '%s\n' "$policy" > lib/policy.sh
prune=$(sed -e '/seen + 1/{h;d;}' -e '/is_held/G' -e 's/-z "$dry" ] &&/-n "$dry" ] ||/' prune.sh)
printf '%s\n' "$prune" > prune.sh
