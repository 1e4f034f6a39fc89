# A Ray cluster on AWS: a head, spot CPU workers for builds and multi-GPU workers for training.
# Checked against Ray's schema, but never launched on a real cloud. docs/clusters.md has the steps.
# Replace every REPLACE-ME, then, in the vox2d checkout:
#   ray get-auth-token --generate && ray up ray_cluster.yaml
cluster_name: vox2d
max_workers: 24
upscaling_speed: 1.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false # released nodes are terminated, and their disks with them
  use_internal_ips: true # reach the head from inside the VPC: a VPN or a bastion

auth:
  ssh_user: ubuntu

head_node_type: head

available_node_types:
  head:
    resources: {CPU: 0} # it only drives jobs
    node_config:
      InstanceType: m7a.xlarge
      <<: &private
        ImageId: ami-REPLACE-ME # Ubuntu with NVIDIA drivers, a C compiler and Python 3.14
        SubnetIds: [subnet-REPLACE-ME] # private, with a NAT gateway and an S3 endpoint
        # Naming a group on every node type keeps Ray from making one that opens SSH to the world.
        # Allow all traffic within the group, and SSH from your own addresses only.
        SecurityGroupIds: [sg-REPLACE-ME]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
      # Ray's own role has full access to EC2 and S3. This one needs your buckets and to start workers.
      IamInstanceProfile: {Name: vox2d-head-REPLACE-ME}
  cpu_spot:
    min_workers: 0
    max_workers: 20
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      <<: *private
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: &worker_role {Name: vox2d-worker-REPLACE-ME} # your buckets only
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g6.12xlarge
      <<: *private
      IamInstanceProfile: *worker_role

# Only these are copied: no data folder leaves this machine.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
  ~/vox2d/vox2d: ./vox2d
  ~/vox2d/pyproject.toml: ./pyproject.toml
  ~/vox2d/constraints.txt: ./constraints.txt
  ~/vox2d/README.md: ./README.md

initialization_commands: []
setup_commands:
  - python3.14 -m venv ~/venv
  - cd ~/vox2d && ~/venv/bin/pip install --constraint constraints.txt ".[all]"
  - grep -q venv/bin ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  - ~/venv/bin/pip install --constraint ~/vox2d/constraints.txt boto3
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    RAY_AUTH_MODE=token RAY_USAGE_STATS_REPORT_URL=disabled://
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    RAY_AUTH_MODE=token MALLOC_MMAP_THRESHOLD_=134217728 MALLOC_TRIM_THRESHOLD_=268435456
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
