"""Templates of families that `trl` lacks."""

import ast
from importlib.util import find_spec
from pathlib import Path


def _llama4_from_transformers():
    """Importing its module would load torch."""
    module = Path(find_spec("transformers").origin).parent / "models" / "llama4" / "processing_llama4.py"
    statements = ast.parse(module.read_text(encoding="utf-8")).body
    assigned = {s.targets[0].id: s.value for s in statements if isinstance(s, ast.Assign)}
    return ast.literal_eval(assigned["chat_template"])


LLAMA4_JSON = _llama4_from_transformers()

# No package holds the others. These have their turns and their faults, with shorter instructions.
LLAMA4 = r"""
{{- bos_token -}}
{%- if tools -%}
  {{- '<|header_start|>system<|header_end|>\n\nUse exact format: [func_name1(param1=value1)]\n' -}}
  {{- tools | tojson(indent=4) + '<|eot|>' -}}
{%- endif -%}
{%- for message in messages -%}
  {%- if message.role == 'tool' -%}
    {{- '<|header_start|>ipython<|header_end|>\n\n' + message.content  | tojson -}}
  {%- else -%}
    {{- '<|header_start|>' + message.role + '<|header_end|>\n\n' + message.content -}}
  {%- endif -%}
  {%- for call in message.tool_calls -%}
    {{- ('[' if loop.first else ', ') + call.function.name + '(' -}}
    {%- for key, value in call.function.arguments.items() -%}
      {{- key ~ '="' ~ value ~ ('"' if loop.last else '", ') -}}
    {%- endfor -%}
    {{- ')]' if loop.last else ')' -}}
  {%- endfor -%}
  {{- '<|eot|>' -}}
{%- endfor -%}
{{- '<|header_start|>assistant<|header_end|>\n\n' if add_generation_prompt -}}
"""

GRANITE3_3 = r"""
{%- if tools -%}
  {{- '<|start_of_role|>system<|end_of_role|>Write <|tool_call|> and a JSON list.<|end_of_text|>\n' -}}
  {{- '<|start_of_role|>available_tools<|end_of_role|>' + tools | tojson(indent=4) + '<|end_of_text|>\n' -}}
{%- endif -%}
{%- for message in messages -%}
  {{- '<|start_of_role|>' + message.role + '<|end_of_role|>' + message.content + '<|end_of_text|>\n' -}}
{%- endfor -%}
{{- '<|start_of_role|>assistant<|end_of_role|>' if add_generation_prompt -}}
"""
