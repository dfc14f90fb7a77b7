FROM python:3.12-slim
WORKDIR /source
COPY requirements.txt pyproject.toml README.md ./
COPY engine engine
COPY pipelines pipelines
COPY es_mappings es_mappings
RUN pip install --no-cache-dir --constraint requirements.txt . && useradd --create-home --home-dir /data pardosa
USER pardosa
WORKDIR /data
ENV PARDOSA_HOME=/data
EXPOSE 8000
ENTRYPOINT ["pardosa"]
CMD ["serve", "--host", "0.0.0.0"]
