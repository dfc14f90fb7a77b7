<?xml version="1.0" encoding="UTF-8"?>
<OpenSearchDescription xmlns="http://a9.com/-/spec/opensearch/1.1/">
  <ShortName>{{ name|truncate(16, end="", leeway=0) }}</ShortName>
  <Description>Search {{ name }}</Description>
  <InputEncoding>UTF-8</InputEncoding>
  <Image width="32" height="32" type="image/svg+xml">{{ address }}/static/mark.svg</Image>
  <Url type="text/html" template="{{ address }}/search?q={searchTerms}"/>
  <Url type="application/x-suggestions+json" template="{{ address }}/api/suggest?q={searchTerms}"/>
  <Url type="application/opensearchdescription+xml" rel="self" template="{{ address }}/opensearch.xml"/>
</OpenSearchDescription>
