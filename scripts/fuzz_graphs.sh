# shellcheck shell=bash disable=SC2154
# ./dev fuzz graphs [ARGUMENT]...: random graphs against NumPy. With --help it lists the arguments.
need_python test
build cinn cinnsim
(($#)) || set -- --first "$((RANDOM * 10000))" --cpu 4000 --sim 600
echo "fuzz graphs $*"
CINN_TEST_BIN=$build_dir/bin "$venv/bin/python" tests/fuzz/fuzz_graphs.py --out "$build_dir/findings" "$@"
