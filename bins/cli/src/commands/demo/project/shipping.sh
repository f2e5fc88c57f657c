# shipping SUBTOTAL: the cents charged for delivery.
shipping() {
  if [ "$1" -ge 5000 ]; then echo 0; else echo 500; fi
}
