task: sums
custom_dataset: !function sums.load
test_split: test
output_type: generate_until
doc_to_text: "Question: {{a}} + {{b}}\nAnswer:"
doc_to_target: "{{a + b}}"
generation_kwargs:
  until: ["Question:"]
metric_list:
  - metric: exact_match
    aggregation: mean
    higher_is_better: true
filter_list:
  - name: strict-match
    filter:
      - function: regex
        regex_pattern: "The answer is (\\d+)"
      - function: take_first
  - name: flexible-extract
    filter:
      - function: regex
        regex_pattern: "(\\d+)"
        group_select: -1
      - function: take_first
metadata:
  version: 1.0
