<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom" xml:lang="{{ lang }}">
<id>{{ urn }}</id>
<title>{{ title }}</title>
<updated>{{ updated.isoformat() }}</updated>
<author><name>Citewell</name></author>
<link rel="alternate" type="text/html" href="{{ url }}index.html"/>
{% if url %}
<link rel="self" type="application/atom+xml" href="{{ url }}feed.xml"/>
{% endif %}
{% for entry in entries %}
<entry>
<id>{{ entry.urn }}</id>
<title>{% if entry.simulated %}[{{ words("simulated_tag") }}] {% endif %}{{ entry.title }} · {{ words("roll_up", entry.days, entry.run_date) if entry.days else entry.run_date }}</title>
<published>{{ entry.created.isoformat(timespec="seconds") }}</published>
<updated>{{ entry.updated.isoformat() }}</updated>
<link rel="alternate" type="text/html" href="{{ url }}{{ entry.href }}"/>
<summary>{{ entry.headlines | map(attribute="text") | join(" · ") or entry.tally }}</summary>
{% if contents.get(entry.urn) %}
<content type="html">{{ contents[entry.urn] }}</content>
{% endif %}
</entry>
{% endfor %}
</feed>
<!-- {{ signature }} · Atom -->
