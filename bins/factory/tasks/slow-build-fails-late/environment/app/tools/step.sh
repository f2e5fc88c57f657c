echo "== $*"
sleep "${BUILD_PACE:-3}"
