# discount QUANTITY SUBTOTAL: the cents taken off an order.
discount() {
  quantity=$1 subtotal=$2
  if [ "$quantity" -gt 10 ]; then
    echo $((subtotal / 10))
  else
    echo 0
  fi
}
