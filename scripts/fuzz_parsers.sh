# shellcheck shell=bash disable=SC2154 # ./dev sets build_dir and venv
# Fuzzes each parser in turn, under libFuzzer and both sanitizers. Sourced by `./dev fuzz parsers`; see docs/testing.md.

seconds=${1:-600}
parsers=("${@:2}")
((${#parsers[@]})) || parsers=(text onnx tensor cache tuning)
if [[ ! $seconds =~ ^[1-9][0-9]*$ || ! " ${parsers[*]}" =~ ^( (text|onnx|tensor|cache|tuning))+$ ]]; then
  echo "usage: ./dev fuzz parsers [SECONDS [text|onnx|tensor|cache|tuning]...]" >&2
  exit 2
fi

work=$build_dir-libfuzzer
export CINN_VERIFY=1
need_packages clang libclang-rt-dev libomp-dev llvm time
need_python test
build cinnc cinnsim # which make the cache's seeds
CINN_PRESET=libfuzzer CINN_BUILD_DIR=$work ./dev build fuzz_parser

status=0
for parser in "${parsers[@]}"; do
  corpus=$work/corpus/$parser log=$work/$parser.log
  CINN_TEST_BIN=$build_dir/bin PYTHONPATH=tests/tools "$venv/bin/python" tests/parsers/seeds.py "$parser" "$corpus"
  if command time -f 'processor seconds: %U + %S' "$work/bin/fuzz_parser" "--parser=$parser" "$corpus" \
    "-dict=$corpus.dict" "-max_total_time=$seconds" "-artifact_prefix=$work/$parser-" -timeout=60 2>"$log"; then
    echo "$parser: no finding. $(tail -2 "$log" | xargs)"
  else
    tail -60 "$log"
    echo "$parser: a finding; see $log"
    status=1
  fi
done
exit $status
