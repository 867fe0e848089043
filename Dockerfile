FROM python:3.11-slim

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt /source

# The cache folder exists in the image, so that a volume mounted there belongs to this user.
RUN useradd --create-home --uid 10001 streamfit \
    && install -d -o streamfit -g streamfit /home/streamfit/.cache
USER streamfit
WORKDIR /home/streamfit

EXPOSE 8700
ENTRYPOINT ["streamfit"]
CMD ["--help"]
