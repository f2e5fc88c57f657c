. ./src/discount.sh
. ./src/shipping.sh

# invoice QUANTITY PRICE: the cents to pay.
invoice() {
  subtotal=$(($1 * $2))
  echo $((subtotal - $(discount "$1" "$subtotal") + $(shipping "$subtotal")))
}
