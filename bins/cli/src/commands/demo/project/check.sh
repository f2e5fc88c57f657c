. ./src/invoice.sh
passed=0 failed=0

expect() {
  got=$(invoice "$2" "$3")
  if [ "$got" -eq "$4" ]; then
    passed=$((passed + 1))
    echo "ok   $1"
  else
    failed=$((failed + 1))
    echo "FAIL $1: got $got, want $4"
  fi
}

expect "one item" 1 1000 1500
expect "nine items" 9 1000 9000
expect "ten items" 10 1000 9000
expect "twenty items" 20 1000 18000
echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
